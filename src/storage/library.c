#include "storage/library.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/error.h"

static Libraries loaded;
static const char *missing;

#define LOAD(name)                                                                                                     \
    if (!handle || !(*(void **)&loaded.name##_ = dlsym(handle, #name))) return;

static void load(void) {
    void *handle = dlopen(missing = "libcurl.so.4", RTLD_LAZY);
    CURL_FUNCTIONS(LOAD)
    if (loaded.curl_global_init_(CURL_GLOBAL_DEFAULT) != CURLE_OK) return;
    handle = dlopen(missing = "libexpat.so.1", RTLD_LAZY);
    EXPAT_FUNCTIONS(LOAD)
    handle = dlopen(missing = "libjansson.so.4", RTLD_LAZY);
    JANSSON_FUNCTIONS(LOAD)
    missing = NULL;
}

const Libraries *libraries(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (missing)
        error_raise("UNSUPPORTED_FEATURE.FILE_SYSTEM", "S3 and HDFS need %s, which is not installed.", missing);
    return &loaded;
}
