// Compiles a NumPy function, and runs it on the caller's memory.
#include <netc.h>
#include <stdio.h>
#include <stdlib.h>

static void check(netc_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", netc_error_report(error));
        netc_error_free(error);
        exit(1);
    }
}

int main(void) {
    netc_unit *unit;
    netc_net *net;
    netc_program *program;
    netc_session *session;
    check(netc_unit_new(&unit));
    check(netc_unit_define(unit, "norms.py",
                           "import numpy as np\n"
                           "def norms(x):\n"
                           "    return np.linalg.norm(x, axis=1)\n"));
    check(netc_unit_create_net(unit, "norms", &net)); // or netc_net_load("norms.pb", &net)
    check(netc_program_new(net, &program));
    check(netc_session_new(program, &session));

    double x[2][2] = {{3, 4}, {5, 12}}, norms[2];
    size_t shape[] = {2, 2};
    netc_tensor input = {"x", NETC_FLOAT64, 2, shape, x};
    netc_buffer result = {"out", NETC_FLOAT64, 1, shape, norms};
    check(netc_session_run_into(session, &input, 1, &result, 1));
    printf("%g %g\n", norms[0], norms[1]);

    netc_session_free(session);
    netc_program_free(program);
    netc_net_free(net);
    netc_unit_free(unit);
}
