/* Preloaded into PostgreSQL. While its data directory has a file named disk_is_full, a write that would make a
 * file under base/ longer goes to /dev/full, so the kernel fails it with ENOSPC. Overwriting still works, as on a
 * full disk. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) \
    static __typeof__(name) *real; \
    if (!real) real = dlsym(RTLD_NEXT, #name)

static int has_no_room(int file, off_t end) {
    char link[32], path[4096] = "";
    struct stat found;
    int before = errno;
    int is_full = access("disk_is_full", F_OK) == 0 && fstat(file, &found) == 0 && end > found.st_size;
    if (is_full) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", file);
        is_full = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/postgres/base/");
    }
    errno = before;
    return is_full;
}

static ssize_t fail(void) {
    int full = open("/dev/full", O_WRONLY);
    ssize_t result = write(full, "", 1);
    close(full);
    return result;
}

ssize_t pwrite(int file, const void *data, size_t size, off_t at) {
    REAL(pwrite);
    return has_no_room(file, at + size) ? fail() : real(file, data, size, at);
}

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t at) {
    REAL(pwritev);
    off_t end = at;
    for (int part = 0; part < count; part++) end += parts[part].iov_len;
    return has_no_room(file, end) ? fail() : real(file, parts, count, at);
}

int posix_fallocate(int file, off_t at, off_t size) {
    REAL(posix_fallocate);
    return has_no_room(file, at + size) ? ENOSPC : real(file, at, size);
}
