// Listing the counters.

#include "support.h"

typedef struct {
  Fixture f;
  // The names so far, as the error for an unknown counter spells them.
  char names[2048];
  uint64_t bytes_written;
} List;

static void add(void *user_data, const char *name, uint64_t value) {
  List *list = user_data;
  const size_t used = strlen(list->names);
  REQUIRE(snprintf(list->names + used, sizeof list->names - used, "%s%s", used ? ", " : "", name) >
          0);
  REQUIRE(value == counter(list->f, name));
  list->bytes_written += strcmp(name, "bytes_written") == 0 ? value : 0;
}

static void every_counter_is_listed_once_with_its_value(Fixture f) {
  List list = {.f = f};
  uint64_t value;
  OK(vkbuf_queue_write_buffer(f.queue, f.buffer, 0, "abcdefghijkl", 12));
  wait_for_all_work(f);
  OK(vkbuf_device_list_counters(f.device, add, &list));
  REFUSED(vkbuf_device_get_counter(f.device, "", &value), "none of ");
  const char *known = strstr(vkbuf_last_error(), "none of ");
  REQUIRE(known && strcmp(known + strlen("none of "), list.names) == 0 && list.bytes_written == 12);

  NULL_IS_REFUSED(vkbuf_device_list_counters(NULL, add, &list), "device");
  NULL_IS_REFUSED(vkbuf_device_list_counters(f.device, NULL, &list), "callback");
}

int main(void) { run(every_counter_is_listed_once_with_its_value); }
