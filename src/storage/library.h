/* libcurl and the parsers of stores' answers are loaded on first use. Linking them, with TLS, would cost every run
 * several milliseconds. */
#pragma once

#include <curl/curl.h>
#include <expat.h>
#include <jansson.h>

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(curl_global_init) X(curl_easy_init) X(curl_easy_reset) X(curl_easy_setopt) X(curl_easy_getinfo) \
    X(curl_easy_strerror) X(curl_getdate) X(curl_multi_init) X(curl_multi_add_handle) \
    X(curl_multi_remove_handle) X(curl_multi_perform) X(curl_multi_poll) X(curl_multi_info_read)
#define EXPAT_FUNCTIONS(X) \
    X(XML_ParserCreate) X(XML_ParserFree) X(XML_SetUserData) X(XML_SetElementHandler) \
    X(XML_SetCharacterDataHandler) X(XML_Parse)
#define JANSSON_FUNCTIONS(X) \
    X(json_loadb) X(json_delete) X(json_object_get) X(json_array_size) X(json_array_get) X(json_string_value) \
    X(json_integer_value)
/* clang-format on */

#define LIBRARY_POINTER(name) __typeof__(&name) name##_;
typedef struct Libraries {
    CURL_FUNCTIONS(LIBRARY_POINTER)
    EXPAT_FUNCTIONS(LIBRARY_POINTER)
    JANSSON_FUNCTIONS(LIBRARY_POINTER)
} Libraries;

/* Raises if one is not installed. A name ends in _ because curl's header defines some as macros. */
const Libraries *libraries(void);
