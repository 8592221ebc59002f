// Frees with the wrong function, among C++ that is right.
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

template <class T> T *hide(T *pointer) { __asm__ volatile("" : "+r"(pointer) : : "memory"); return pointer; }
#define CASE extern "C" __attribute__((noipa)) void

CASE free_an_array_with_delete() { delete hide(new char[10]); hide(""); }
CASE free_new_with_free() { std::free(hide(new int)); hide(""); }
CASE free_malloc_with_delete() { delete[] hide(static_cast<char *>(std::malloc(8))); hide(""); }
CASE read_past_a_vector() { std::vector<int> numbers(3); static_cast<void>(*static_cast<volatile int *>(hide(numbers.data()) + 3)); }

int main() {
    struct alignas(64) Wide { char bytes[64]; };
    std::map<std::string, std::shared_ptr<std::optional<Wide>>> all;
    for (int i = 0; i < 50; i++) all[std::string(i, 'k')] = std::make_shared<std::optional<Wide>>();
    delete hide(new Wide), delete[] hide(new (std::nothrow) int[4]);
    try {
        all.at("missing");
    } catch (const std::out_of_range &) {
    }
    free_an_array_with_delete(), free_new_with_free(), free_malloc_with_delete(), read_past_a_vector();
}
