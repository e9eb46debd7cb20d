/* libxml2 is loaded on first use, because it brings ICU along, which would slow every start of miter. */
#pragma once

#include <libxml/parser.h>
#include <libxml/xpath.h>

#include "types/utf8.h"

#define XML_FUNCTIONS(F)                                                                                               \
    F(xmlInitParser)                                                                                                   \
    F(xmlSetGenericErrorFunc)                                                                                          \
    F(xmlReadMemory)                                                                                                   \
    F(xmlFreeDoc)                                                                                                      \
    F(xmlXPathNewContext)                                                                                              \
    F(xmlXPathFreeContext)                                                                                             \
    F(xmlXPathCompile)                                                                                                 \
    F(xmlXPathFreeCompExpr)                                                                                            \
    F(xmlXPathCompiledEval)                                                                                            \
    F(xmlXPathFreeObject)                                                                                              \
    F(xmlXPathCastToBoolean)                                                                                           \
    F(xmlXPathCastToNumber)                                                                                            \
    F(xmlXPathConvertString)

typedef struct XmlLibrary {
#define XML_POINTER(name) __typeof__(name) *(name);
    XML_FUNCTIONS(XML_POINTER)
#undef XML_POINTER
} XmlLibrary;

/* Raises if the library is not installed. */
const XmlLibrary *xml_library(void);
/* The library may hide that an allocation failed, and give part of an answer. This raises if one has since the last
 * call of xml_library. */
void xml_check_memory(void);
/* The document, which lasts until the arena is rewound. NULL if it is malformed or declares entities.
 * Nothing that it refers to is fetched. Names lose their namespaces, which Spark ignores too. */
xmlDoc *xml_parse(Arena *arena, Text text);
