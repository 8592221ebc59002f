// Throws with a vector and a string in view.
#include <stdexcept>
#include <string>
#include <vector>

static void check(const std::vector<int> &numbers, const std::string &name) {
    if (numbers.size() > 2) throw std::length_error(name);
}

int main() {
    try {
        check({1, 2, 3}, "three");
    } catch (const std::exception &) {
    }
}
