// Each variable is handed to another thread through a flag. Only an order that releases and acquires does that.
#include <atomic>
#include <thread>

int both_relaxed, relaxed_load, relaxed_store, relaxed_count, in_builtins, ordered, ordered_count, by_default;
std::atomic<bool> flags[5];
std::atomic<int> counts[2];
int plain_flag;
volatile int sink;

static void give() {
    both_relaxed = 1, flags[0].store(true, std::memory_order_relaxed);
    relaxed_count = 1, counts[0].fetch_add(1, std::memory_order_relaxed);
    in_builtins = 1, __atomic_store_n(&plain_flag, 1, __ATOMIC_RELAXED);
    relaxed_store = 1, flags[1].store(true, std::memory_order_relaxed);
    relaxed_load = 1, flags[2].store(true, std::memory_order_release);
    ordered = 1, flags[3].store(true, std::memory_order_release);
    ordered_count = 1, counts[1].fetch_add(1, std::memory_order_acq_rel);
    by_default = 1, flags[4] = true;
}

int main() {
    std::thread giver(give);
    while (!flags[0].load(std::memory_order_relaxed)) std::this_thread::yield();
    sink = both_relaxed;
    while (!counts[0].fetch_add(0, std::memory_order_relaxed)) std::this_thread::yield();
    sink = relaxed_count;
    while (!__atomic_load_n(&plain_flag, __ATOMIC_RELAXED)) std::this_thread::yield();
    sink = in_builtins;
    while (!flags[1].load(std::memory_order_acquire)) std::this_thread::yield();
    sink = relaxed_store;
    while (!flags[2].load(std::memory_order_relaxed)) std::this_thread::yield();
    sink = relaxed_load;
    while (!flags[3].load(std::memory_order_acquire)) std::this_thread::yield();
    sink = ordered;
    while (!counts[1].load(std::memory_order_acquire)) std::this_thread::yield();
    sink = ordered_count;
    while (!flags[4]) std::this_thread::yield();
    sink = by_default;
    giver.join();
}
