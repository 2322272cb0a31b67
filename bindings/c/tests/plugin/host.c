// Threads that each load a plugin, run it, unload it and end. It prints nothing if it passes.
// Usage: host PLUGIN

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(int holds, const char *what) {
  if (!holds) {
    (void)fprintf(stderr, "%s\n", what);
    abort();
  }
}

typedef struct {
  const char *path;
  int quiet;
} Visit;

static void *visit(void *user_data) {
  const Visit *given = user_data;
  void *plugin = dlopen(given->path, RTLD_NOW);
  require(plugin != NULL, dlerror());
  void *symbol = dlsym(plugin, "run_plugin");
  require(symbol != NULL, dlerror());
  void (*run)(int);
  memcpy(&run, &symbol, sizeof run);
  run(given->quiet);
  require(dlclose(plugin) == 0, "dlclose failed");
  // A plugin that stayed loaded would prove nothing.
  require(!given->quiet || !dlopen(given->path, RTLD_NOW | RTLD_NOLOAD), "it is still loaded");
  return NULL;
}

int main(int count, char **arguments) {
  require(count == 2, "usage: host PLUGIN");
  for (int i = 0; i < 4; i++) {
    Visit given = {arguments[1], i % 2 == 0};
    pthread_t thread;
    require(pthread_create(&thread, NULL, visit, &given) == 0, "pthread_create failed");
    require(pthread_join(thread, NULL) == 0, "pthread_join failed");
  }
}
