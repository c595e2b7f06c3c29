// Loads a net that keeps state, and feeds it a stream in pieces.
//
//     netc compile smooth.def -o smooth.pb && ./smooth smooth.pb
#include <netc.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

template <class T> using Handle = std::unique_ptr<T, void (*)(T *)>;

static void check(netc_error *failure) {
    if (Handle<netc_error> error{failure, netc_error_free}) {
        throw std::runtime_error(netc_error_report(error.get()));
    }
}

// Calls a function whose last parameter is the handle that it makes.
template <class T, class Make, class... Arguments>
static Handle<T> own(void (*release)(T *), Make make, Arguments... arguments) {
    T *made;
    check(make(arguments..., &made));
    return {made, release};
}

static std::vector<float> smooth(netc_session *session, const std::vector<float> &xs, float rate) {
    size_t count = xs.size();
    netc_tensor inputs[] = {{"xs", NETC_FLOAT32, 1, &count, xs.data()},
                            {"rate", NETC_FLOAT32, 0, nullptr, &rate}};
    auto results = own(netc_tensors_free, netc_session_run, session, inputs, 2);
    netc_tensor ys;
    check(netc_tensors_find(results.get(), "ys", &ys));
    auto first = static_cast<const float *>(ys.data);
    return {first, first + ys.shape[0]};
}

int main(int argc, char **argv) try {
    auto net = own(netc_net_free, netc_net_load, argc > 1 ? argv[1] : "smooth.pb");
    auto program = own(netc_program_free, netc_program_new, net.get());
    auto session = own(netc_session_free, netc_session_new, program.get());
    check(netc_session_set_timeout(session.get(), 60));
    for (auto &piece : {std::vector<float>{8, 8}, {8}}) {
        for (float y : smooth(session.get(), piece, 0.5f)) std::cout << y << '\n';
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
