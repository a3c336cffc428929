// A tiny network, and a task for it: does a point lie inside a circle?
#pragma once

#include <dlib/dnn.h>

#include <random>
#include <vector>

using point = dlib::matrix<float, 0, 1>;
using network = dlib::loss_binary_log<dlib::fc<1, dlib::relu<dlib::fc<16, dlib::input<point>>>>>;

struct batch {
    std::vector<point> points;
    std::vector<float> labels;
};

// Seeded by the step, so a resumed run gets the data that an undisturbed one would.
inline batch make_batch(unsigned long long step) {
    std::minstd_rand random(step + 1);
    std::uniform_real_distribution<float> coordinate(-1, 1);
    batch made;
    random.discard(2);
    for (int i = 0; i < 4; i++) {
        point sample(2);
        sample(0) = coordinate(random);
        sample(1) = coordinate(random);
        made.points.push_back(sample);
        made.labels.push_back(dlib::length_squared(sample) < 0.6f ? 1 : -1);
    }
    return made;
}
