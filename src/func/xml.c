#include "func/xml.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "base/error.h"
#include "base/memory.h"

#define LIBRARY_FILE (LIBXML_VERSION >= 21400 ? "libxml2.so.16" : "libxml2.so.2")

static XmlLibrary library;
static bool is_loaded;

static void load(void) {
    void *handle = dlopen(LIBRARY_FILE, RTLD_NOW);
    if (!handle) return;
#define XML_LOAD(name)                                                                                                 \
    *(void **)&library.name = dlsym(handle, #name);                                                                    \
    if (!library.name) return;
    XML_FUNCTIONS(XML_LOAD)
    library.xmlInitParser();
    is_loaded = true;
}

static void ignore_message(void *context, const char *format, ...) {}

const XmlLibrary *xml_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!is_loaded) error_raise("UNSUPPORTED_FEATURE", "XML functions need %s, which is not installed.", LIBRARY_FILE);
    library.xmlSetGenericErrorFunc(NULL, ignore_message); /* For this thread. */
    errno = 0;
    return &library;
}

void xml_check_memory(void) {
    if (errno == ENOMEM) memory_raise_exhausted("XML");
}

static void free_document(void *slot) {
    library.xmlFreeDoc(*(xmlDoc **)slot);
}

/* The parser limits the depth to 256. */
static void forget_namespaces(xmlNode *first) {
    for (xmlNode *node = first; node; node = node->next) {
        if (node->type != XML_ELEMENT_NODE) continue;
        node->ns = NULL;
        for (xmlAttr *attribute = node->properties; attribute; attribute = attribute->next) attribute->ns = NULL;
        forget_namespaces(node->children);
    }
}

xmlDoc *xml_parse(Arena *arena, Text text) {
    int options = XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING | XML_PARSE_IGNORE_ENC;
    xmlDoc **slot = arena_new(arena, xmlDoc *);
    arena_on_release(arena, free_document, slot);
    xmlDoc *document = *slot = xml_library()->xmlReadMemory(text.bytes, (int)text.length, NULL, "UTF-8", options);
    xml_check_memory();
    if (!document) return NULL;
    if (document->intSubset && document->intSubset->entities) return NULL;
    forget_namespaces(document->children);
    return document;
}
