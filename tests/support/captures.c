/* Graph captures, for cases that only need one to be open. tests/graphs has its own, in every mode. */
#include "test.h"

void test_capture_begin(CUstream stream)
{
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

void test_capture_end_and_run(CUstream stream)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    CHECK_CUDA(driver.cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
    CHECK_CUDA(driver.cuStreamSynchronize(stream));
    CHECK_CUDA(driver.cuGraphExecDestroy(executable));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
}

void test_capture_end_and_drop(CUstream stream)
{
    CUgraph graph = NULL;
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
}
