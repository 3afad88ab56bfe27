/* AMD's simulator interface over `aie serve --xaie-socket`. Compile this file, as C or C++, into
 * the host. The host then starts on a cleared array, and has 2 GiB of memory from address 0.
 *
 * These functions cannot return an error, so any ends the program. */
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include "main_rts.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define PORT_FILE "mesim_output/mesimulator_aximm_port"
#define MEMORY_BYTES ((uint64_t)2 << 30)
/* Requests that are sent together. Their replies fit any socket's buffer. */
#define BATCH 256
#define LONGEST_REQUEST 33
#define TIMEOUT_SECONDS 60

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static int server = -1;
static FILE *replies;
static char requests[BATCH * LONGEST_REQUEST];
static size_t pending;

static void fail(const char *cause) {
    fprintf(stderr, "aie: %s\n", cause);
    fflush(NULL);
    _exit(1);
}

static void flush(void) {
    for (size_t sent = 0; sent < pending;) {
        ssize_t count = send(server, requests + sent, pending - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) fail("the server has ended the connection, and says why");
        sent += count > 0 ? (size_t)count : 0;
    }
    pending = 0;
}

static void add(const char *request) {
    size_t length = strlen(request);
    if (pending + length > sizeof requests) flush();
    memcpy(requests + pending, request, length);
    pending += length;
}

static void add_read(uint64_t address) {
    char request[LONGEST_REQUEST];
    snprintf(request, sizeof request, "R 0x%" PRIx64 "\n", address);
    add(request);
}

static void add_write(uint64_t address, uint32_t value) {
    char request[LONGEST_REQUEST];
    snprintf(request, sizeof request, "W 0x%" PRIx64 " 0x%" PRIx32 "\n", address, value);
    add(request);
}

static uint32_t reply(void) {
    char text[sizeof "0x00000000\n"] = {0};
    flush();
    for (size_t got = 0; got < sizeof text - 1;) {
        clearerr(replies);
        got += fread(text + got, 1, sizeof text - 1 - got, replies);
        if (feof(replies)) fail("the server has ended the connection, and says why");
        if (ferror(replies) && errno != EINTR) fail("the server does not answer");
    }
    return (uint32_t)strtoul(text, NULL, 16);
}

/* Returns once the server has done all that it was sent, on any connection, and the array rests. */
static void settle(void) {
    add("F\n");
    reply();
}

/* It runs before `main`, since libxaie's socket backend tells this file of nothing that it does. */
__attribute__((constructor(101))) static void start(void) {
    FILE *file = fopen(PORT_FILE, "r");
    unsigned short port = 0;
    if (!file || fscanf(file, "%hu", &port) != 1)
        fail("cannot read " PORT_FILE "; start `aie serve --dir board --xaie-socket` in this folder");
    fclose(file);

    struct sockaddr_in address;
    memset(&address, 0, sizeof address);
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server = socket(AF_INET, SOCK_STREAM, 0);
    if (server < 0 || connect(server, (struct sockaddr *)&address, sizeof address) != 0 ||
        !(replies = fdopen(server, "r")))
        fail("the server that wrote " PORT_FILE " has ended; start it again");
    int on = 1;
    struct timeval limit = {TIMEOUT_SECONDS, 0};
    fcntl(server, F_SETFD, FD_CLOEXEC);
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(server, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    add("S\n");
    if (reply() != 0) fail("another program holds the served board, or crashed while it did; see `aie reset`");
}

void ess_Write32(uint64_t address, uint32_t value) {
    pthread_mutex_lock(&turn);
    add_write(address, value);
    flush();
    pthread_mutex_unlock(&turn);
}

uint32_t ess_Read32(uint64_t address) {
    pthread_mutex_lock(&turn);
    add_read(address);
    uint32_t value = reply();
    pthread_mutex_unlock(&turn);
    return value;
}

void ess_NpiWrite32(uint64_t address, uint32_t value) { ess_Write32(address, value); }

uint32_t ess_NpiRead32(uint64_t address) { return ess_Read32(address); }

void ess_WriteCmd(uint8_t command, uint8_t col, uint8_t row, uint32_t first, uint32_t second,
                  const char *text) {
    (void)command, (void)col, (void)row, (void)first, (void)second, (void)text;
}

static void begin_copy(uint64_t address, uint64_t size) {
    if (address > MEMORY_BYTES || size > MEMORY_BYTES - address)
        fail("a copy lies outside the 2 GiB of simulated memory");
    pthread_mutex_lock(&turn);
    settle();
}

void ess_WriteGM(uint64_t address, const void *data, uint64_t size) {
    const unsigned char *bytes = (const unsigned char *)data;
    begin_copy(address, size);
    for (uint64_t at = address & ~(uint64_t)3, end = address + size; at < end; at += 4) {
        uint32_t word = 0;
        if (at < address || at + 4 > end) {
            add_read(at);
            word = reply();
        }
        for (unsigned n = 0; n < 4; n++)
            if (at + n >= address && at + n < end)
                word = (word & ~(0xFFu << 8 * n)) | (uint32_t)bytes[at + n - address] << 8 * n;
        add_write(at, word);
    }
    settle();
    pthread_mutex_unlock(&turn);
}

void ess_ReadGM(uint64_t address, void *data, uint64_t size) {
    unsigned char *bytes = (unsigned char *)data;
    begin_copy(address, size);
    uint64_t asked = address & ~(uint64_t)3, end = address + size;
    for (uint64_t at = asked; at < end; at += 4) {
        if (at == asked)
            for (; asked < end && asked < at + 4 * BATCH; asked += 4) add_read(asked);
        uint32_t word = reply();
        for (unsigned n = 0; n < 4; n++)
            if (at + n >= address && at + n < end) bytes[at + n - address] = word >> 8 * n & 0xFF;
    }
    pthread_mutex_unlock(&turn);
}
