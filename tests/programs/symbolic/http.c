/* Parses an HTTP/1 request from standard input, and prints the status that a server would answer with. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum method { GET, HEAD, POST, PUT, OPTIONS, METHODS };
enum { MAX_PATH = 48, MAX_HEADERS = 16, MAX_BODY = 4096 };

struct request {
    enum method method;
    char path[MAX_PATH];
    int parameters, minor, headers;
    int has_host, has_length, is_chunked, keeps_alive, expects_continue;
    long port, length, first, last;
};

static const char *const method_names[] = {"GET", "HEAD", "POST", "PUT", "OPTIONS"};
static int is_read_only, needs_host;

static char *take_line(char **rest) {
    char *line = *rest, *end = strchr(line, '\n');
    if (!end) return NULL;
    *rest = end + 1;
    if (end > line && end[-1] == '\r') end--;
    *end = 0;
    return line;
}

static int hex_value(int c) {
    if (isdigit(c)) return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static const char *decimal(const char *text, long *number) {
    if (!isdigit((unsigned char)*text)) return NULL;
    for (*number = 0; isdigit((unsigned char)*text); text++) {
        if (*number > 99999999) return NULL;
        *number = *number * 10 + *text - '0';
    }
    return text;
}

/* Removes "." and "..", and refuses to leave the root. */
static int normalise(char *path) {
    char *to = path;
    for (const char *from = path; *from;) {
        if (from[0] == '/' && from[1] == '/') {
            from++;
        } else if (from[0] == '/' && from[1] == '.' && (from[2] == '/' || !from[2])) {
            from += 2;
        } else if (from[0] == '/' && from[1] == '.' && from[2] == '.' && (from[3] == '/' || !from[3])) {
            if (to == path) return 403;
            while (to > path && *--to != '/') {}
            from += 3;
        } else {
            *to++ = *from++;
        }
    }
    *to = 0;
    return 0;
}

static int query(struct request *r, const char *text) {
    for (int has_value = 0; *text && *text != '#'; text++) {
        if (*text == '&') has_value = 0;
        else if (*text == '=' && has_value++) return 400;
        else if (*text == '=') r->parameters++;
    }
    return r->parameters > 8 ? 414 : 0;
}

static int target(struct request *r, const char *text) {
    int length = 0;
    if (!strcmp(text, "*")) return r->method == OPTIONS ? 0 : 400;
    if (!strncmp(text, "http://", 7) && !(text = strchr(text + 7, '/'))) return 400;
    if (*text != '/') return 400;
    for (; *text && *text != '?' && *text != '#'; text++) {
        int c = (unsigned char)*text;
        if (c == '%') {
            int high = hex_value((unsigned char)text[1]), low = high < 0 ? -1 : hex_value((unsigned char)text[2]);
            if (low < 0 || !(c = high << 4 | low)) return 400;
            text += 2;
        } else if (c < ' ' || c > '~') {
            return 400;
        }
        if (length == MAX_PATH - 1) return 414;
        r->path[length++] = c;
    }
    int status = *text == '?' ? query(r, text + 1) : 0;
    return status ? status : normalise(r->path);
}

static int request_line(struct request *r, char *line) {
    char *path = strchr(line, ' ');
    if (!path) return 400;
    *path++ = 0;
    while (r->method < METHODS && strcmp(line, method_names[r->method])) r->method++;
    if (r->method == METHODS) return 501;
    char *version = strchr(path, ' ');
    if (version) {
        *version++ = 0;
        if (strncmp(version, "HTTP/", 5)) return 400;
        if (version[5] != '1' || version[6] != '.') return 505;
        if (!isdigit((unsigned char)version[7]) || version[8]) return 400;
        r->keeps_alive = r->minor = version[7] - '0';
    } else if (r->method != GET) {
        return 400;
    }
    return target(r, path);
}

static int host(struct request *r, const char *text) {
    if (r->has_host++) return 400;
    if (*text == '[') {
        while (isxdigit((unsigned char)*++text) || *text == ':') {}
        if (*text++ != ']') return 400;
    } else {
        while (isalnum((unsigned char)*text) || *text == '.' || *text == '-') text++;
    }
    if (*text == ':' && (!(text = decimal(text + 1, &r->port)) || r->port > 65535)) return 400;
    return *text ? 400 : 0;
}

static int range(struct request *r, const char *text) {
    if (strncmp(text, "bytes=", 6)) return 0;
    text += 6;
    r->first = r->last = -1;
    if (*text != '-' && !(text = decimal(text, &r->first))) return 400;
    if (*text++ != '-') return 400;
    if (*text && (!(text = decimal(text, &r->last)) || *text)) return 400;
    if (r->first < 0 && r->last < 0) return 400;
    return r->last >= 0 && r->first > r->last ? 416 : 0;
}

static int content_length(struct request *r, const char *text) {
    long length;
    if (!(text = decimal(text, &length)) || *text) return 400;
    if (r->has_length++ && length != r->length) return 400;
    r->length = length;
    return length > MAX_BODY ? 413 : 0;
}

static int header(struct request *r, char *name) {
    char *value = name;
    if (++r->headers > MAX_HEADERS) return 431;
    while (isalnum((unsigned char)*value) || *value == '-') value++;
    if (value == name || *value != ':') return 400;
    for (*value++ = 0; *value == ' ' || *value == '\t';) value++;
    if (!strcasecmp(name, "host")) return host(r, value);
    if (!strcasecmp(name, "range")) return range(r, value);
    if (!strcasecmp(name, "content-length")) return content_length(r, value);
    if (!strcasecmp(name, "connection")) r->keeps_alive = strcasecmp(value, "close") != 0;
    if (!strcasecmp(name, "expect")) {
        if (strcmp(value, "100-continue")) return 417;
        r->expects_continue = 1;
    }
    if (!strcasecmp(name, "transfer-encoding")) {
        if (strcasecmp(value, "chunked")) return 501;
        r->is_chunked = 1;
    }
    return 0;
}

static int chunks(struct request *r, char *rest) {
    for (;;) {
        char *line = take_line(&rest);
        long size = 0;
        if (!line || hex_value((unsigned char)*line) < 0) return 400;
        for (int digit; (digit = hex_value((unsigned char)*line)) >= 0; line++)
            if ((size = size << 4 | digit) > MAX_BODY) return 413;
        if (*line && *line != ';') return 400;
        if (!size) return 0;
        if ((r->length += size) > MAX_BODY) return 413;
        if ((long)strlen(rest) < size) return 400;
        rest += size;
        if (!(line = take_line(&rest)) || *line) return 400;
    }
}

static int answer(struct request *r, char *rest) {
    char *line = take_line(&rest);
    int status = line ? request_line(r, line) : 400;
    while (!status && (line = take_line(&rest)) && *line) status = header(r, line);
    if (status) return status;
    if (!line || (needs_host && r->minor && !r->has_host)) return 400;
    if (r->is_chunked && r->has_length) return 400;
    if (r->method == POST || r->method == PUT) {
        if (is_read_only) return 405;
        if (r->expects_continue) return 100;
        if (r->is_chunked) return (status = chunks(r, rest)) ? status : 201;
        if (!r->has_length) return 411;
        return (long)strlen(rest) < r->length ? 400 : 201;
    }
    if (r->method == OPTIONS) return 204;
    return r->first || r->last ? 206 : 200;
}

int main(void) {
    static char text[4096];
    static struct request request;
    is_read_only = getenv("READ_ONLY") != NULL;
    needs_host = getenv("VIRTUAL_HOSTS") != NULL;
    if (!fread(text, 1, sizeof text - 1, stdin)) return 2;
    int status = answer(&request, text);
    printf("%d\n", status);
    if (status < 400 && request.keeps_alive) puts("Connection: keep-alive");
    return status >= 400;
}
