/* Counts the calls that change a file under one folder, and spoils the Nth. For LD_PRELOAD.
 *
 * It sits between the C library and all that calls it, so Arrow, delta-rs, SQLite and DuckDB
 * count as Python does. It does nothing until these are set, at start or before faults_arm():
 *
 *   FAULT_UNDER    the folder
 *   FAULT_EXCEPT   a folder within it to leave alone (optional)
 *   FAULT_COUNTER  a file of 8 bytes, so that the processes of one command count together
 *   FAULT_LOG      gets a line for each call: its number, its kind and its path
 *   FAULT_AT       N, from 1. With 0 it only counts
 *   FAULT_KIND     error: EIO, once. death: SIGKILL, with a write left half done.
 *                  full: the write is cut short, and all later ones get ENOSPC
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum fate { PASS, FAIL, HALF, HALF_AND_DIE };

static char under[PATH_MAX], except[PATH_MAX], kind;
static long *counter, chosen;
static int log_file;

__attribute__((constructor)) void faults_arm(void) {
    if (!getenv("FAULT_UNDER")) return;
    snprintf(under, sizeof under, "%s", getenv("FAULT_UNDER"));
    snprintf(except, sizeof except, "%s", getenv("FAULT_EXCEPT") ?: "");
    kind = getenv("FAULT_KIND")[0];
    chosen = atol(getenv("FAULT_AT"));
    log_file = open(getenv("FAULT_LOG"), O_WRONLY | O_APPEND | O_CLOEXEC);
    int file = open(getenv("FAULT_COUNTER"), O_RDWR);
    counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (log_file < 0 || counter == MAP_FAILED) abort();
    close(file);
}

static int is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return length && !strncmp(path, folder, length) && (path[length] == '/' || !path[length]);
}

/* `name` is relative to `file`. Without one, the call is on `file` itself. */
static enum fate fate_of(const char *call, int file, const char *name) {
    if (!counter) return PASS;
    char path[2 * PATH_MAX] = "", text[2 * PATH_MAX + 64];
    if (!name || name[0] != '/') {
        snprintf(text, sizeof text, file == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", file);
        if (readlink(text, path, PATH_MAX - 1) < 0) return PASS;
        if (name) strcat(path, "/");
    }
    if (name) strncat(path, name, PATH_MAX - 1);
    if (!is_within(path, under) || is_within(path, except)) return PASS;
    if (!strcmp(call, "unlink") && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW)) return PASS;

    long number = __atomic_add_fetch(counter, 1, __ATOMIC_SEQ_CST);
    int length = snprintf(text, sizeof text, "%ld %s %s\n", number, call, path);
    syscall(SYS_write, log_file, text, length);
    int is_write = !strcmp(call, "write");
    if (!chosen || number < chosen) return PASS;
    if (kind == 'f') {
        errno = ENOSPC;
        return !is_write ? PASS : number == chosen ? HALF : FAIL;
    }
    if (number > chosen) return PASS;
    if (kind == 'd' && is_write) return HALF_AND_DIE;
    if (kind == 'd') kill(getpid(), SIGKILL);
    errno = EIO;
    return FAIL;
}

#define REAL(function) ((typeof(&function))dlsym(RTLD_NEXT, #function))

#define WHOLE(function, call, file, name, parameters, ...)                                         \
    int function parameters {                                                                      \
        return fate_of(call, file, name) == FAIL ? -1 : REAL(function)(__VA_ARGS__);               \
    }

/* `size` counts bytes, or buffers. */
#define WRITE(function, parameters, ...)                                                           \
    ssize_t function parameters {                                                                  \
        enum fate fate = fate_of("write", file, NULL);                                             \
        if (fate == FAIL || (fate == HALF && size < 2)) return -1;                                 \
        if (fate != PASS) size /= 2;                                                               \
        ssize_t written = REAL(function)(__VA_ARGS__);                                             \
        if (fate == HALF_AND_DIE) kill(getpid(), SIGKILL);                                         \
        return written;                                                                            \
    }

typedef const char *text;
typedef const struct iovec *buffers;

WRITE(write, (int file, const void *data, size_t size), file, data, size)
WRITE(pwrite, (int file, const void *data, size_t size, off_t at), file, data, size, at)
WRITE(pwrite64, (int file, const void *data, size_t size, off64_t at), file, data, size, at)
WRITE(writev, (int file, buffers data, int size), file, data, size)
WRITE(pwritev, (int file, buffers data, int size, off_t at), file, data, size, at)
WRITE(pwritev64, (int file, buffers data, int size, off64_t at), file, data, size, at)
WRITE(sendfile64, (int file, int source, off64_t *at, size_t size), file, source, at, size)

WHOLE(fsync, "sync", file, NULL, (int file), file)
WHOLE(fdatasync, "sync", file, NULL, (int file), file)
WHOLE(ftruncate, "truncate", file, NULL, (int file, off_t size), file, size)
WHOLE(ftruncate64, "truncate", file, NULL, (int file, off64_t size), file, size)
WHOLE(rename, "rename", AT_FDCWD, to, (text from, text to), from, to)
WHOLE(renameat, "rename", b, to, (int a, text from, int b, text to), a, from, b, to)
WHOLE(renameat2, "rename", b, to, (int a, text from, int b, text to, unsigned f), a, from, b, to, f)
WHOLE(link, "link", AT_FDCWD, to, (text from, text to), from, to)
WHOLE(linkat, "link", b, to, (int a, text from, int b, text to, int f), a, from, b, to, f)
WHOLE(unlink, "unlink", AT_FDCWD, name, (text name), name)
WHOLE(unlinkat, "unlink", folder, name, (int folder, text name, int f), folder, name, f)
