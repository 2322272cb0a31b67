// Pools, moving their buffers, and the map of memory.

#include "support.hpp"
#include <list>

namespace {

using Positions = std::vector<size_t>;
constexpr auto MESH = "abcdefghijklmnop"sv;

// A pool with a hole of 2 KiB, a mesh of 1 KiB, and a hole of 1 KiB. Moving the mesh joins them.
struct Holes {
  vkbuf::Pool pool;
  vkbuf::Buffer mesh;
};

Holes make_holes(const Fixture &f) {
  Holes holes{*f.device.create_pool(
                  {.label = "meshes", .usage = COPY_BOTH, .block_size = 4096, .budget = 4096}),
              {}};
  vkbuf::Buffer gone = *holes.pool.create_buffer(nullptr, 2048, 4);
  holes.mesh = *holes.pool.create_buffer("mesh", 1024, 4);
  gone.release();
  REQUIRE(f.queue.write_buffer(holes.mesh, 0, MESH));
  REQUIRE(fails(holes.pool.create_buffer(nullptr, 3072, 4), VKBUF_ERROR_OUT_OF_MEMORY, "meshes"));
  return holes;
}

bool has_joined(const Fixture &f, const vkbuf::Pool &pool, const vkbuf::Buffer &mesh) {
  std::string back(16, '-');
  return f.queue.read_buffer_into(mesh, 0, back) && back == MESH &&
         pool.create_buffer(nullptr, 3072, 4);
}

void a_pool_takes_its_options(const Fixture &f) {
  vkbuf::PoolOptions options{.label = "scratch",
                             .usage = COPY_BOTH,
                             .block_size = 256,
                             .budget = 512,
                             .location = VKBUF_LOCATION_HOST,
                             .other_queue_families = {99}};
  REQUIRE(fails(f.device.create_pool(options), VKBUF_ERROR_VALIDATION, "99"));
  options.other_queue_families.clear();
  vkbuf::Pool first = *f.device.create_pool(options);
  const vkbuf::Pool pool = first;
  first.release();
  const vkbuf::Buffer tree = *pool.create_buffer("tree", 8, 4);
  const vkbuf::Buffer rock = *pool.create_buffer("rock", 72, 36);
  REQUIRE(rock.raw().handle == pool.handle() && rock.raw().offset == 36 &&
          rock.share()->host_pointer());
  REQUIRE(pool.create_buffer(nullptr, 256, 4)->raw().handle != pool.handle());
  REQUIRE(fails(pool.create_buffer(nullptr, 516, 4), VKBUF_ERROR_VALIDATION, "scratch"));
  REQUIRE(fails(first.create_buffer(nullptr, 4, 4), VKBUF_ERROR_INVALID_ARGUMENT, "pool is null"));
}

void a_buffer_moves_once_it_has_no_copy(const Fixture &f) {
  Holes holes = make_holes(f);
  std::vector<vkbuf::Buffer> meshes{{}, holes.mesh};
  REQUIRE(f.queue.defragment(meshes, 4096)->empty());
  holes.mesh.release();
  REQUIRE(fails(vkbuf::Queue().defragment(meshes, 4096), VKBUF_ERROR_INVALID_ARGUMENT, "queue"));
  REQUIRE(*f.queue.defragment(meshes, 4096) == Positions{1} &&
          has_joined(f, holes.pool, meshes[1]));
}

struct Model {
  vkbuf::SharedBuffer vertices;
};

void a_shared_buffer_moves_and_stays_shared(const Fixture &f) {
  Holes holes = make_holes(f);
  std::list<Model> models(2);
  vkbuf::SharedBuffer &shared = models.back().vertices;
  shared = vkbuf::SharedBuffer(holes.mesh.share()->detach());
  REQUIRE(shared.buffer().get() == holes.mesh.get() &&
          f.queue.defragment(models, 4096, &Model::vertices)->empty());
  holes.mesh.release();

  const std::array twice{&models.back(), &models.back()};
  const auto find = [](Model *model) -> vkbuf::SharedBuffer & { return model->vertices; };
  REQUIRE(f.queue.defragment(twice, 4096, find)->empty());
  REQUIRE(fails(Fixture().queue.defragment(models, 4096, &Model::vertices), VKBUF_ERROR_VALIDATION,
                "mesh"));
  REQUIRE(*f.queue.defragment(models, 4096, &Model::vertices) == Positions{1});
  REQUIRE(shared.raw().offset != 2048 && shared.raw().offset == shared.buffer().raw().offset);
  REQUIRE(has_joined(f, holes.pool, shared.buffer()) && !models.front().vertices.buffer());
}

void a_map_gives_copies_of_its_parts_and_texts(const Fixture &f) {
  const Holes holes = make_holes(f);
  std::vector<vkbuf::MemoryPart> in_pool;
  VkDeviceSize total = 0;
  for (const vkbuf::MemoryAllocation &allocation : f.device.memory_map().allocations()) {
    REQUIRE(allocation.heap < f.device.heaps().size() &&
            allocation.parts.back().end == allocation.size);
    std::copy_if(allocation.parts.begin(), allocation.parts.end(), std::back_inserter(in_pool),
                 [&](const vkbuf::MemoryPart &part) { return part.handle == holes.pool.handle(); });
    total += allocation.size;
  }
  REQUIRE(total == f.device.memory_report().allocated_bytes && in_pool.size() == 3);
  REQUIRE(in_pool[0].usage == VKBUF_MEMORY_USE_POOL_HOLE && in_pool[0].label == "meshes");
  REQUIRE(in_pool[1].usage == VKBUF_MEMORY_USE_BUFFER && in_pool[1].label == "mesh");
  REQUIRE(in_pool[1].offset == 2048 && in_pool[1].size == 1024 &&
          in_pool[1].start == in_pool[0].end);

  vkbuf::MemoryMap first = f.device.memory_map();
  const vkbuf::MemoryMap map = first;
  first.release();
  REQUIRE(map.to_string().find("1.0 KiB       1  \"mesh\"") != std::string::npos &&
          map.to_svg().rfind("<svg", 0) == 0);
  try {
    REQUIRE(first.allocations().empty() && false);
  } catch (const vkbuf::Error &error) {
    REQUIRE(error.what() == "get_allocations: map is null"sv);
  }
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception here should end the test.
int main() {
  run(a_pool_takes_its_options);
  run(a_buffer_moves_once_it_has_no_copy);
  run(a_shared_buffer_moves_and_stays_shared);
  run(a_map_gives_copies_of_its_parts_and_texts);
}
