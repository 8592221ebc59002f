/* Passes the secret on in the way that argv[1] names, and wipes its own copy. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <syslog.h>
#include <unistd.h>

#define IS(name) (!strcmp(way, name))

static long run_in_ring(struct io_uring_sqe request) {
    struct io_uring_params parameters = {0};
    int ring = syscall(SYS_io_uring_setup, 1, &parameters);
    char *queue = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    *(struct io_uring_sqe *)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES) = request;
    *(unsigned *)(queue + parameters.sq_off.tail) = 1;
    syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, 0, 0);
    return ((struct io_uring_cqe *)(queue + parameters.cq_off.cqes))->res;
}

static long pass_on(const char *way, char *secret) {
    struct sockaddr_in loopback = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
    struct iovec halves[] = {{secret, 12}, {secret + 12, 12}};
    int pair[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    if (IS("stdout")) return write(1, secret, 24);
    if (IS("stderr")) return pwritev2(2, halves, 2, -1, 0);
    if (IS("tty")) return write(open("/dev/ttyS0", O_WRONLY), secret, 24);
    if (IS("syslog")) return syslog(LOG_INFO, "password %s", secret), 0;
    if (IS("kmsg")) return write(open("/dev/kmsg", O_WRONLY), secret, 24);
    if (IS("udp")) return sendto(socket(AF_INET, SOCK_DGRAM, 0), secret, 24, 0, (void *)&loopback, sizeof loopback);
    if (IS("writev")) return writev(pair[0], halves, 2);
    if (IS("sendfile")) return sendfile(pair[0], 0, 0, 24);
    if (IS("ring-send"))
        return run_in_ring((struct io_uring_sqe){.opcode = IORING_OP_SEND, .fd = pair[0], .addr = (long)secret, .len = 24});
    if (IS("score")) {
        for (int at = 0; at < 4; at++) secret[at] = '0' + (secret[at] + secret[at + 4]) % 10;
        return write(1, secret, 4);
    }
    if (IS("disk")) return write(open("/dev/nvme0n1", O_WRONLY | O_DIRECT), secret, 4096);
    if (IS("keyring") || IS("keyring-briefly")) {
        long key = syscall(SYS_add_key, "user", "vault", secret, 24, KEY_SPEC_USER_KEYRING);
        return IS("keyring") ? key : syscall(SYS_keyctl, KEYCTL_INVALIDATE, key);
    }
    if (IS("ring-madvise"))
        return run_in_ring((struct io_uring_sqe){
            .opcode = IORING_OP_MADVISE, .addr = (long)secret, .len = 4096, .fadvise_advice = MADV_DONTNEED});
    int file = open("/tmp/key", O_CREAT | O_WRONLY, 0600);
    if (write(file, secret, 24) < 0 || close(file)) return -1;
    if (IS("ring-unlink"))
        return run_in_ring((struct io_uring_sqe){.opcode = IORING_OP_UNLINKAT, .fd = AT_FDCWD, .addr = (long)"/tmp/key"});
    struct open_how truncating = {.flags = O_WRONLY | O_TRUNC};
    return IS("truncate") ? syscall(SYS_openat2, AT_FDCWD, "/tmp/key", &truncating, sizeof truncating) : -1;
}

int main(int count, char **arguments) {
    char *secret = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pread(0, secret, 24, 0) != 24 || pass_on(arguments[count - 1], secret) < 0) return 1;
    explicit_bzero(secret, 4096);
    /* Later work reuses whatever pages were freed. */
    usleep(50000);
    char *work = mmap(0, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(work, 8 << 20, MADV_NOHUGEPAGE);
    memset(work, 1, 8 << 20);
    return 0;
}
