// Linked into every checked program. LeakSanitizer would take the globals of a driver or a layer
// that has been unloaded for leaks, so none is unloaded.

int dlclose(void *library) {
  (void)library;
  return 0;
}
