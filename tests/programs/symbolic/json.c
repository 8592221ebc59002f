/* Parses JSON from standard input into a tree, and prints it again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum kind { NOTHING, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT };
enum { MAX_DEPTH = 24, MAX_TEXT = 40, MAX_VALUES = 64 };

struct value {
    enum kind kind;
    long number;
    int exponent;
    char name[MAX_TEXT], text[MAX_TEXT];
    struct value *first, *next;
};

struct parser {
    const unsigned char *at, *end;
    int depth, line;
    const char *error;
};

static struct value pool[MAX_VALUES];
static int used, allows_comments, indents;

static void *fail(struct parser *p, const char *why) {
    if (!p->error) p->error = why;
    return NULL;
}

static struct value *make(struct parser *p, enum kind kind) {
    if (used == MAX_VALUES) return fail(p, "too many values");
    pool[used].kind = kind;
    return &pool[used++];
}

static int peek(struct parser *p) { return p->at < p->end ? *p->at : -1; }

static int accept(struct parser *p, int c) {
    if (peek(p) != c) return 0;
    p->at++;
    return 1;
}

static void skip_comment(struct parser *p) {
    if (accept(p, '/')) {
        while (peek(p) >= 0 && peek(p) != '\n') p->at++;
    } else if (accept(p, '*')) {
        for (;;) {
            if (peek(p) < 0) {
                fail(p, "open comment");
                return;
            }
            if (!accept(p, '*')) p->at++;
            else if (accept(p, '/')) return;
        }
    } else {
        fail(p, "stray slash");
    }
}

static void skip_space(struct parser *p) {
    for (;;) {
        int c = peek(p);
        if (c == '\n') p->line++, p->at++;
        else if (c == ' ' || c == '\t' || c == '\r') p->at++;
        else if (c == '/' && allows_comments) p->at++, skip_comment(p);
        else return;
    }
}

static int hex_digit(int c) {
    if (c >= '0' && c <= '9') return c - '0';
    if (c >= 'a' && c <= 'f') return c - 'a' + 10;
    if (c >= 'A' && c <= 'F') return c - 'A' + 10;
    return -1;
}

static long code_unit(struct parser *p) {
    long unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = hex_digit(peek(p));
        if (digit < 0) return -1;
        unit = unit << 4 | digit;
        p->at++;
    }
    return unit;
}

static int encode(long point, char *to) {
    if (point < 0x80) {
        to[0] = point;
        return 1;
    }
    if (point < 0x800) {
        to[0] = 0xc0 | point >> 6, to[1] = 0x80 | (point & 63);
        return 2;
    }
    if (point < 0x10000) {
        to[0] = 0xe0 | point >> 12, to[1] = 0x80 | (point >> 6 & 63), to[2] = 0x80 | (point & 63);
        return 3;
    }
    to[0] = 0xf0 | point >> 18, to[1] = 0x80 | (point >> 12 & 63);
    to[2] = 0x80 | (point >> 6 & 63), to[3] = 0x80 | (point & 63);
    return 4;
}

static long escape(struct parser *p) {
    int c = peek(p);
    if (c < 0) return -1;
    p->at++;
    switch (c) {
    case '"': case '\\': case '/': return c;
    case 'b': return '\b';
    case 'f': return '\f';
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'u': break;
    default: return -1;
    }
    long high = code_unit(p);
    if (high < 0xd800 || high > 0xdbff) return high;
    if (!accept(p, '\\') || !accept(p, 'u')) return -1;
    long low = code_unit(p);
    if (low < 0xdc00 || low > 0xdfff) return -1;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static char *string(struct parser *p, char *to) {
    int length = 0;
    if (!accept(p, '"')) return fail(p, "a string is expected");
    while (!accept(p, '"')) {
        int c = peek(p);
        if (c < ' ') return fail(p, c < 0 ? "open string" : "control character");
        if (length > MAX_TEXT - 5) return fail(p, "long string");
        p->at++;
        if (c != '\\') {
            to[length++] = c;
            continue;
        }
        long point = escape(p);
        if (point < 0) return fail(p, "bad escape");
        length += encode(point, to + length);
    }
    to[length] = 0;
    return to;
}

static int digits(struct parser *p, long *sum) {
    int count = 0;
    for (; peek(p) >= '0' && peek(p) <= '9'; count++) {
        if (count == 18) return fail(p, "long number"), 0;
        *sum = *sum * 10 + (*p->at++ - '0');
    }
    return count;
}

static struct value *number(struct parser *p) {
    struct value *v = make(p, NUMBER);
    if (!v) return NULL;
    int is_negative = accept(p, '-');
    if (!accept(p, '0') && !digits(p, &v->number)) return fail(p, "a digit is expected");
    if (accept(p, '.')) {
        v->exponent = -digits(p, &v->number);
        if (!v->exponent) return fail(p, "empty fraction");
    }
    if (accept(p, 'e') || accept(p, 'E')) {
        long power = 0;
        int sign = accept(p, '-') ? -1 : (accept(p, '+'), 1);
        if (!digits(p, &power)) return fail(p, "empty exponent");
        if (power > 308) return fail(p, "huge exponent");
        v->exponent += sign * power;
    }
    if (is_negative) v->number = -v->number;
    return v;
}

static struct value *word(struct parser *p, const char *text, enum kind kind, int truth) {
    size_t length = strlen(text);
    if ((size_t)(p->end - p->at) < length || memcmp(p->at, text, length)) return fail(p, "unknown word");
    p->at += length;
    struct value *v = make(p, kind);
    if (v) v->number = truth;
    return v;
}

static struct value *value(struct parser *p);

static struct value *members(struct parser *p, enum kind kind, int closer) {
    struct value *v = make(p, kind);
    if (!v) return NULL;
    if (++p->depth > MAX_DEPTH) return fail(p, "too deep");
    skip_space(p);
    for (struct value **last = &v->first; !accept(p, closer); last = &(*last)->next) {
        char name[MAX_TEXT] = "";
        if (v->first && !accept(p, ',')) return fail(p, "a comma is expected");
        if (kind == OBJECT) {
            skip_space(p);
            if (!string(p, name)) return NULL;
            for (struct value *other = v->first; other; other = other->next)
                if (!strcmp(other->name, name)) return fail(p, "duplicate name");
            skip_space(p);
            if (!accept(p, ':')) return fail(p, "a colon is expected");
        }
        if (!(*last = value(p))) return NULL;
        memcpy((*last)->name, name, MAX_TEXT);
        skip_space(p);
    }
    p->depth--;
    return v;
}

static struct value *value(struct parser *p) {
    skip_space(p);
    if (accept(p, '[')) return members(p, ARRAY, ']');
    if (accept(p, '{')) return members(p, OBJECT, '}');
    switch (peek(p)) {
    case 't': return word(p, "true", BOOLEAN, 1);
    case 'f': return word(p, "false", BOOLEAN, 0);
    case 'n': return word(p, "null", NOTHING, 0);
    case '"': {
        struct value *v = make(p, STRING);
        return v && string(p, v->text) ? v : NULL;
    }
    default: return number(p);
    }
}

static void print(const struct value *v, int level) {
    if (v->kind == NOTHING) fputs("null", stdout);
    else if (v->kind == BOOLEAN) fputs(v->number ? "true" : "false", stdout);
    else if (v->kind == NUMBER) fputs(v->number < 0 ? "negative" : v->exponent ? "scaled" : "whole", stdout);
    else if (v->kind == STRING) fputs(v->text[0] ? "text" : "empty", stdout);
    else {
        putchar(v->kind == ARRAY ? '[' : '{');
        for (const struct value *member = v->first; member; member = member->next) {
            for (int i = 0; indents && i <= level; i++) putchar(' ');
            print(member, level + 1);
            if (member->next) putchar(',');
        }
        putchar(v->kind == ARRAY ? ']' : '}');
    }
}

int main(int count, char **arguments) {
    static unsigned char text[4096];
    for (int i = 1; i < count; i++) {
        if (!strcmp(arguments[i], "--comments")) allows_comments = 1;
        else if (!strcmp(arguments[i], "--indent")) indents = 1;
        else return 2;
    }
    ssize_t length = read(0, text, sizeof text);
    if (length < 0) return 2;
    struct parser p = {text, text + length, 0, 1, NULL};
    struct value *root = value(&p);
    skip_space(&p);
    if (peek(&p) > 0) fail(&p, "text after the value");
    if (p.error) return puts(p.error), 1;
    print(root, 0);
    return 0;
}
