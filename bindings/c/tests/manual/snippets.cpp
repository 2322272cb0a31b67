// Surroundings for the C++ snippets of docs/c.md, which `check` copies to the .inc files.

#include <fstream>
#include <vkbuf.hpp>

struct Transform {
  float rows[3][4];
};

#include "frame.inc"

void use_a_pool(const vkbuf::Device &device, const vkbuf::Queue &queue) {
#include "pool.inc"
}
