# Programs as users write them for a release. Add to them, but never edit or remove one.

usher_add_program(graph_search SOURCES graph_search.cu)
add_test(NAME compatibility_graph_search COMMAND graph_search)
set_tests_properties(compatibility_graph_search PROPERTIES RESOURCE_LOCK gpu TIMEOUT 120)
