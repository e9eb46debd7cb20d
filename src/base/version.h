/* MITER_VERSION comes from the build. */
#pragma once

/* The release of Spark whose behaviour miter follows. */
#define SPARK_VERSION "4.1.2"
