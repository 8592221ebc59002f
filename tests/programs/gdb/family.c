/* Forks a child, which starts this program again. That one counts, and crashes. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

volatile int sum;

void add(int number) { sum += number; }

void in_child(char *path) { execl(path, path, "again", NULL); }

int main(int count, char **words) {
    if (count > 1) {
        puts("counting"), fflush(stdout);
        for (int number = 0; number < 100000; number++) add(number);
        return *(volatile int *)0x1234;
    }
    if (fork() == 0) in_child(words[0]);
    wait(NULL);
    puts("waited");
    return 7;
}
