/* Decodes its secret by searching an alphabet, and then allocates by a length that came from it, as parsers do. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char alphabet[] = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
char line[64], decoded[64];

struct node {
    struct node *next;
    int number;
} *volatile list;

int main(void) {
    ssize_t length = read(0, line, sizeof line - 1) - 1;
    for (ssize_t i = 0; i < length; i++)
        decoded[i] = 1 + (strchr(alphabet, line[i]) - alphabet);
    explicit_bzero(line, sizeof line);
    list = calloc(1, 2000 + decoded[0] * 16);
    for (int i = 0; i < 5000; i++) {
        struct node *node = malloc(sizeof *node);
        node->next = list, node->number = list->number + 1;
        list = node;
    }
    return 0;
}
