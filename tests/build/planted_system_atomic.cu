// What usher must never do, to show that check_ptx.cmake notices.
extern "C" __global__ void planted(unsigned* word) { atomicAdd_system(word, 1U); }
