// A C++ user of the installed library, with named structs in place of compound literals.
#include <tilerun/tilerun.h>

#include <cstdio>
#include <vector>

int main() {
    tr_runtime *rt = nullptr;
    if (tr_open(nullptr, &rt) != TR_OK) {
        std::fprintf(stderr, "%s\n", tr_error(nullptr));
        return 1;
    }
    tr_kernel add = {};
    add.name = "add";
    add.fn = [](tr_ctx *k) {
        *static_cast<int64_t *>(tr_arg_tensor(k, 0)->data) += tr_arg_i64(k, 1);
    };

    std::vector<int64_t> sums(2);
    const tr_tensor all = tr_wrap(sums.data(), TR_I64, TR_SHAPE(2));
    for (int i = 1; i <= 100; i++) {
        const tr_tensor sum = tr_slice(all, 0, i % 2, i % 2 + 1);
        const tr_arg args[] = {tr_inout(&sum), tr_i64(i)};
        tr_task task = {};
        task.kernel = &add;
        task.args = args;
        task.arg_count = 2;
        tr_submit(rt, &task);
    }
    const bool right = tr_wait(rt) == TR_OK && sums == std::vector<int64_t>{2550, 2500};
    if (!right)
        std::fprintf(stderr, "wrong sums of the even and odd numbers. %s\n", tr_error(rt));
    tr_close(rt);
    return right ? 0 : 1;
}
