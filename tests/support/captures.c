/* Beginning and ending graph captures. tests/graphs begins its own, in every mode. */
#include "test.h"

void test_capture_begin(CUstream stream)
{
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec test_capture_end(CUstream stream)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    CHECK_CUDA(driver.cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
    return executable;
}

void test_capture_end_and_run(CUstream stream)
{
    CUgraphExec executable = test_capture_end(stream);
    CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
    CHECK_CUDA(driver.cuStreamSynchronize(stream));
    CHECK_CUDA(driver.cuGraphExecDestroy(executable));
}

void test_capture_end_and_drop(CUstream stream)
{
    CUgraph graph = NULL;
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
}
