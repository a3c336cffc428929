// The trainer of train.cpp, with the calls of trainguard.h. Usage: train_guarded [STEPS]
//
//     c++ -O2 train_guarded.cpp -o train_guarded $(pkg-config --cflags --libs dlib-1) $(trainguard flags)
//     trainguard run -- ./train_guarded
//
// It needs no options, its saves are atomic, and trainguard can name the step of a failure.
#include "network.h"

#include <trainguard.h>

#include <iostream>
#include <stdexcept>
#include <string>

template <typename thing> void save(const char *path, const thing &state) {
    tg_train_save *pending = tg_train_save_begin(path);
    if (!pending)
        throw std::runtime_error(tg_train_error());
    try {
        std::ofstream file;
        file.exceptions(std::ios::failbit | std::ios::badbit);
        file.open(tg_train_save_path(pending), std::ios::binary);
        serialize(state, file);
        file.close(); // a destructor would hide a full disk
    } catch (...) {
        tg_train_save_abandon(pending);
        throw;
    }
    if (tg_train_save_commit(pending) != 0)
        throw std::runtime_error(tg_train_error());
}

int main(int count, char **arguments) {
    unsigned long long steps = count > 1 ? std::stoull(arguments[1]) : 500000;
    network net;
    dlib::dnn_trainer<network> trainer(net);
    trainer.set_learning_rate_shrink_factor(1);
    if (const char *checkpoint = tg_train_resume_point())
        dlib::deserialize(checkpoint) >> trainer;

    while (trainer.get_train_one_step_calls() < steps) {
        tg_train_phase(TG_TRAIN_DATA);
        batch next = make_batch(trainer.get_train_one_step_calls());
        tg_train_phase(TG_TRAIN_STEP);
        trainer.train_one_step(next.points, next.labels);
        unsigned long long step = trainer.get_train_one_step_calls();
        tg_train_step(step);
        std::cout << "finished step " << step << std::endl;
        if (step % 2000 == 0) {
            trainer.get_net(); // waits for dlib's own thread to finish the step
            save("circle.checkpoint", trainer);
        }
    }
    save("circle.dat", trainer.get_net());
    return 0;
}
