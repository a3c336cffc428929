// An ordinary dlib trainer, which knows nothing of trainguard. Usage: train [STEPS]
//
//     c++ -O2 train.cpp -o train $(pkg-config --cflags --libs dlib-1)
//     trainguard run --checkpoint 'circle.sync*' --hang-after 10 -- ./train
//
// dlib writes circle.sync and circle.sync_ in turn, and loads the newer one by itself.
#include "network.h"

#include <iostream>
#include <string>

int main(int count, char **arguments) {
    unsigned long long steps = count > 1 ? std::stoull(arguments[1]) : 500000;
    network net;
    dlib::dnn_trainer<network> trainer(net);
    trainer.set_learning_rate_shrink_factor(1);
    trainer.be_verbose();
    trainer.set_synchronization_file("circle.sync", std::chrono::seconds(1));

    while (trainer.get_train_one_step_calls() < steps) {
        batch next = make_batch(trainer.get_train_one_step_calls());
        trainer.train_one_step(next.points, next.labels);
        std::cout << "finished step " << trainer.get_train_one_step_calls() << std::endl;
    }
    dlib::serialize("circle.dat") << trainer.get_net();
    return 0;
}
