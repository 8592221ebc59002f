/* Decodes one IPv4 packet from standard input, with its options and its ICMP, TCP, UDP or DNS, and counts what it has. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ICMP = 1, TCP = 6, UDP = 17, DNS_PORT = 53 };
enum { FIN = 1, SYN = 2, RST = 4, ACK = 16, URG = 32 };

struct cursor {
    const uint8_t *start;
    unsigned at, length;
};

static struct {
    unsigned routes, stamps, fragments, echoes, errors, opens, closes, segment_size, scale, blocks;
    unsigned questions, addresses, aliases, texts, local, multicast;
} seen;
static int checks_sums;
static const char *problem;

static int reject(const char *why) {
    problem = why;
    return -1;
}

static unsigned left(const struct cursor *c) { return c->length - c->at; }
static unsigned word(const uint8_t *at) { return at[0] << 8 | at[1]; }

static const uint8_t *take(struct cursor *c, unsigned count) {
    if (left(c) < count) return NULL;
    c->at += count;
    return c->start + c->at - count;
}

static unsigned checksum(const uint8_t *bytes, unsigned length) {
    uint32_t sum = 0;
    for (; length > 1; length -= 2, bytes += 2) sum += word(bytes);
    if (length) sum += *bytes << 8;
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    return sum ^ 0xffff;
}

static int ip_option(unsigned kind, const uint8_t *body, unsigned size) {
    switch (kind) {
    case 7: case 131: case 137:
        if (size % 4 != 1) return reject("route length");
        if (body[0] < 4 || body[0] % 4) return reject("route pointer");
        seen.routes++;
        return 0;
    case 68:
        if (size < 2) return reject("timestamp length");
        if ((body[1] & 15) == 2 || (body[1] & 15) > 3) return reject("timestamp flag");
        seen.stamps += body[1] >> 4;
        return 0;
    case 148: return size == 2 && !word(body) ? 0 : reject("router alert");
    default: return kind & 128 ? reject("unknown copied option") : 0;
    }
}

static int tcp_option(unsigned kind, const uint8_t *body, unsigned size) {
    switch (kind) {
    case 2:
        if (size != 2) return reject("segment size length");
        seen.segment_size = word(body);
        return seen.segment_size < 88 ? reject("tiny segments") : 0;
    case 3:
        if (size != 1 || body[0] > 14) return reject("window scale");
        seen.scale = body[0];
        return 0;
    case 4: return size ? reject("permission length") : 0;
    case 5:
        if (!size || size % 8) return reject("block length");
        for (unsigned i = 0; i < size; i += 8, seen.blocks++)
            if (memcmp(body + i, body + i + 4, 4) >= 0) return reject("empty block");
        return 0;
    case 8: return size == 8 ? 0 : reject("timestamps length");
    default: return 0;
    }
}

static int options(struct cursor c, int (*each)(unsigned, const uint8_t *, unsigned)) {
    for (const uint8_t *kind; (kind = take(&c, 1)) && *kind;) {
        if (*kind == 1) continue;
        const uint8_t *size = take(&c, 1);
        if (!size || *size < 2) return reject("option length");
        const uint8_t *body = take(&c, *size - 2);
        if (!body) return reject("option overrun");
        if (each(*kind, body, *size - 2)) return -1;
    }
    return 0;
}

static int name(struct cursor *c) {
    struct cursor walker = *c;
    unsigned total = 0, jumps = 0;
    for (;;) {
        const uint8_t *size = take(&walker, 1), *low;
        if (!size) return reject("open name");
        if (*size >= 0xc0) {
            if (!(low = take(&walker, 1))) return reject("open pointer");
            if (!jumps++) c->at = walker.at;
            unsigned target = (*size & 63) << 8 | *low;
            if (target + 2 >= walker.at) return reject("forward pointer");
            if (jumps > 8) return reject("pointer loop");
            walker.at = target;
        } else if (*size > 63) {
            return reject("label kind");
        } else if (!*size) {
            if (!jumps) c->at = walker.at;
            return 0;
        } else if (!take(&walker, *size)) {
            return reject("open label");
        } else if ((total += *size + 1) > 255) {
            return reject("long name");
        }
    }
}

static int record(struct cursor *c) {
    const uint8_t *fixed;
    if (name(c)) return -1;
    if (!(fixed = take(c, 10))) return reject("short record");
    unsigned size = word(fixed + 8);
    struct cursor data = *c;
    if (!take(c, size)) return reject("record overrun");
    data.length = c->at;
    switch (word(fixed)) {
    case 1: return size == 4 ? seen.addresses++, 0 : reject("address length");
    case 28: return size == 16 ? seen.addresses++, 0 : reject("long address length");
    case 15:
        if (!take(&data, 2)) return reject("no preference");
        return name(&data);
    case 2: case 5: case 12: return seen.aliases++, name(&data);
    case 16:
        for (const uint8_t *length; (length = take(&data, 1)); seen.texts++)
            if (!take(&data, *length)) return reject("text overrun");
        return 0;
    default: return 0;
    }
}

static int dns(struct cursor c) {
    const uint8_t *header = take(&c, 12), *question;
    if (!header) return reject("short DNS header");
    if (header[2] & 0x78) return reject("not a query");
    if (!(header[2] & 0x80) && word(header + 6)) return reject("answers in a question");
    for (unsigned i = word(header + 4); i; i--, seen.questions++) {
        if (name(&c)) return -1;
        if (!(question = take(&c, 4))) return reject("short question");
        if (word(question + 2) != 1 && word(question + 2) != 255) return reject("class");
    }
    for (unsigned i = word(header + 6); i; i--)
        if (record(&c)) return -1;
    return 0;
}

static int udp(struct cursor *c) {
    const uint8_t *header = take(c, 8);
    if (!header) return reject("short UDP header");
    if (word(header + 4) != left(c) + 8) return reject("UDP length");
    if (!word(header + 2)) return reject("port zero");
    if (word(header) != DNS_PORT && word(header + 2) != DNS_PORT) return 0;
    return dns((struct cursor){header + 8, 0, left(c)});
}

static int tcp(struct cursor *c) {
    const uint8_t *header = take(c, 20), *more;
    if (!header) return reject("short TCP header");
    unsigned size = (header[12] >> 4) * 4, flags = header[13];
    if (size < 20 || !(more = take(c, size - 20))) return reject("TCP offset");
    if ((flags & SYN) && (flags & (FIN | RST))) return reject("opens and closes");
    if (!(flags & (SYN | ACK | RST))) return reject("no acknowledgement");
    if ((flags & URG) && word(header + 18) > left(c)) return reject("urgent pointer");
    if (flags & SYN) seen.opens++;
    if (flags & (FIN | RST)) seen.closes++;
    return options((struct cursor){more, 0, size - 20}, tcp_option);
}

static int icmp(struct cursor *c) {
    const uint8_t *header = take(c, 8), *quoted;
    if (!header) return reject("short ICMP header");
    if (checks_sums && checksum(header, left(c) + 8)) return reject("ICMP checksum");
    if (header[0] == 0 || header[0] == 8) return header[1] ? reject("echo code") : (seen.echoes++, 0);
    if (header[0] != 3 && header[0] != 11) return 0;
    if (header[1] > (header[0] == 3 ? 15 : 1)) return reject("error code");
    if (!(quoted = take(c, 28)) || quoted[0] >> 4 != 4) return reject("quoted packet");
    seen.errors++;
    return 0;
}

static int ip(struct cursor c) {
    const uint8_t *header = take(&c, 20), *more;
    if (!header || header[0] >> 4 != 4) return reject("not IPv4");
    unsigned size = (header[0] & 15) * 4, total = word(header + 2);
    if (size < 20 || total < size || total > c.length) return reject("IP length");
    c.length = total;
    more = take(&c, size - 20);
    if (checks_sums && checksum(header, size)) return reject("IP checksum");
    if (!header[8]) return reject("expired");
    if (header[12] >= 224) return reject("multicast source");
    if (header[16] >> 4 == 14) seen.multicast++;
    else if (header[16] == 10 || word(header + 16) == 0xc0a8) seen.local++;
    if (options((struct cursor){more, 0, size - 20}, ip_option)) return -1;
    if (word(header + 6) & 0x3fff) return header[6] & 0x40 ? reject("forbidden fragment") : (seen.fragments++, 0);
    if (header[9] == ICMP) return icmp(&c);
    if (header[9] == TCP) return tcp(&c);
    return header[9] == UDP ? udp(&c) : 0;
}

int main(int count, char **arguments) {
    static uint8_t bytes[1500];
    checks_sums = count > 1 && !strcmp(arguments[1], "--checksums");
    ssize_t length = read(0, bytes, sizeof bytes);
    if (length < 0) return 2;
    if (ip((struct cursor){bytes, 0, length})) return puts(problem), 1;
    return write(1, &seen, sizeof seen) != sizeof seen;
}
