// Frees with the wrong function, among C++ that is right.
#include <cstdlib>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <sys/resource.h>
#include <vector>

template <class T> T *hide(T *pointer) { __asm__ volatile("" : "+r"(pointer) : : "memory"); return pointer; }
#define CASE extern "C" __attribute__((noipa)) void

CASE free_an_array_with_delete() { delete hide(new char[10]); hide(""); }
CASE free_new_with_free() { std::free(hide(new int)); hide(""); }
CASE free_malloc_with_delete() { delete[] hide(static_cast<char *>(std::malloc(8))); hide(""); }
CASE read_past_a_vector() { std::vector<int> numbers(3); static_cast<void>(*static_cast<volatile int *>(hide(numbers.data()) + 3)); }

static char *reserve;
static void limit(rlim_t bytes) { rlimit both{bytes, RLIM_INFINITY}; setrlimit(RLIMIT_AS, &both); }

// Memcheck's own `new` cannot throw, and calls no handler.
static void run_out_of_memory() {
    for (int i = 0; i < 30; i++) try {
        std::string text(100, 't');
        hide(text.data()), hide(new (std::nothrow) char[1l << 46]), hide(new char[1l << 46]);
    } catch (const std::bad_alloc &) {
    }
    reserve = hide(new char[100]), limit(1 << 20);
    std::set_new_handler([] { delete[] reserve, reserve = nullptr, limit(RLIM_INFINITY); });
    delete[] hide(new char[4 << 20]);
    if (reserve) hide(new int);
}

int main() {
    struct alignas(64) Wide { char bytes[64]; };
    std::map<std::string, std::shared_ptr<std::optional<Wide>>> all;
    for (int i = 0; i < 50; i++) all[std::string(i, 'k')] = std::make_shared<std::optional<Wide>>();
    delete hide(new Wide), delete[] hide(new (std::nothrow) int[4]);
    try {
        all.at("missing");
    } catch (const std::out_of_range &) {
    }
    if (std::getenv("EXHAUST")) run_out_of_memory();
    free_an_array_with_delete(), free_new_with_free(), free_malloc_with_delete(), read_past_a_vector();
}
