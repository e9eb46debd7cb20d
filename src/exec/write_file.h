/* The files that one worker writes for one stretch of one partition. Private to exec/write*. */
#pragma once

#include "exec/write.h"

/* What all the files of one write share. */
typedef struct FileMaker FileMaker;

FileMaker *file_maker_create(Exec *exec, const WriteSpec *spec, Commit *commit);
/* .snappy.parquet, .csv and so on. */
const char *file_maker_extension(const FileMaker *maker);
/* On the driving thread: all the closed files, in no order. */
WrittenFileList file_maker_written(const FileMaker *maker);

typedef struct OutputFile OutputFile;

/* For the partition of one row of a batch, which may be NULL if there are no partitions. */
OutputFile *output_open(FileMaker *maker, Worker *worker, const Batch *batch, uint32_t row);
/* The batch has the write's input columns. Goes on to a new file at the option maxRecordsPerFile. */
void output_write(OutputFile *output, Worker *worker, const Batch *batch);
/* The rows that it holds in memory. */
size_t output_buffered_bytes(const OutputFile *output);
void output_flush(OutputFile *output, Worker *worker);
void output_close(OutputFile *output, Worker *worker);
