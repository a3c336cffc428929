// spinning CHECKPOINT STEPS [SPIN_AT]: a CUDA trainer with a checkpoint of its own, which knows nothing of
// trainguard. The kernel of step SPIN_AT spins for ever, the first time that it is reached. Each step takes the
// GPU 20 ms, and the last line says how much CPU time the waits took.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <string>

__global__ void train(int *weight, volatile int *stuck) {
    for (int i = 0; i < 20; i++)
        __nanosleep(1000000);
    while (*stuck)
        continue;
    ++*weight;
}

static void check(cudaError_t result) {
    if (result != cudaSuccess) {
        std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(result));
        std::exit(1);
    }
}

int main(int count, char **arguments) {
    std::string checkpoint = arguments[1], spun = checkpoint + ".spun", staged = checkpoint + ".new";
    int steps = std::atoi(arguments[2]), spin_at = count > 3 ? std::atoi(arguments[3]) : 0, weight = 0, *state;
    std::ifstream(checkpoint) >> weight;
    std::printf("from step %d\n", weight);
    cudaStream_t stream;
    cudaEvent_t event;
    check(cudaStreamCreate(&stream));
    check(cudaEventCreate(&event));
    check(cudaMalloc(&state, 2 * sizeof(int)));

    std::clock_t cpu = std::clock();
    auto start = std::chrono::steady_clock::now();
    for (int step = weight + 1; step <= steps; step++) {
        int sent[2] = {weight, step == spin_at && !std::ifstream(spun) && std::ofstream(spun)};
        check(cudaMemcpy(state, sent, sizeof sent, cudaMemcpyHostToDevice));
        train<<<1, 1, 0, stream>>>(state, state + 1);
        if (step % 4 == 0)
            check(cudaStreamSynchronize(stream));
        else if (step % 4 == 1)
            check(cudaDeviceSynchronize());
        else if (step % 4 == 2 && cudaEventRecord(event, stream) == cudaSuccess)
            check(cudaStreamSynchronize(stream)), check(cudaEventSynchronize(event));
        check(cudaMemcpy(&weight, state, sizeof weight, cudaMemcpyDeviceToHost));
        if (step % 5 == 0) {
            std::ofstream(staged) << weight;
            std::rename(staged.c_str(), checkpoint.c_str());
        }
        std::printf("step %d\n", step);
        std::fflush(stdout);
    }
    std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
    std::printf("weight %d, CPU share %.2f\n", weight, (std::clock() - cpu) / (CLOCKS_PER_SEC * wall.count()));
}
