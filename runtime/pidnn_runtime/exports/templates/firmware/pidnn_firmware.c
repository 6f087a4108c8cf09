/* The controller's side of the serial protocol, for any little-endian processor. */
#include <stdint.h>

#include "controller.h"
#include "pidnn_firmware.h"

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };
enum { HELLO = 1, STEP = 5, COMMAND = 6, REPLY = 0x80, REFUSAL = 0xFF };
enum { UNKNOWN_KIND = 1, WRONG_LENGTH, DEVICE_FAULT };
enum { RESET, START, TRIP, RESUME };
enum { VERSION = 1, ROLE = 1, HEADER = 3, CHECKSUM = 4 };

static controller_state state;
static controller_inputs in;
static controller_real outputs[CONTROLLER_ACTUATORS];
/* A board that has rebooted must not go on as if its state were still there. */
static int started;

/* A STEP holds the reals of `in` in their order, after the modes. */
#define STEP_REALS ((unsigned)((const char *)in.modes - (const char *)&in))
#define DISTURBANCES (STEP_REALS / sizeof *outputs - 2 * CONTROLLER_SENSORS - CONTROLLER_ACTUATORS)

static unsigned char request[HEADER + sizeof in + CHECKSUM];
static uint32_t crc;

static void add_to_crc(unsigned char byte)
{
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++)
        crc = crc & 1 ? crc >> 1 ^ 0xEDB88320 : crc >> 1;
}

/* Wait for an intact request, and return the size of its payload. */
static unsigned receive(void)
{
    for (;;) {
        unsigned size = 0;
        int escaped = 0;
        crc = 0xFFFFFFFF;
        for (unsigned char byte; (byte = pidnn_uart_read()) != END;) {
            if (escaped)
                byte = byte == ESCAPED_END ? END : ESCAPE;
            escaped = !escaped && byte == ESCAPE;
            if (escaped || size > sizeof request)
                continue;
            if (size < sizeof request)
                request[size] = byte;
            size++;
            add_to_crc(byte);
        }
        /* Every frame that ends in its own CRC leaves this remainder. */
        if (size >= HEADER + CHECKSUM && size <= sizeof request && crc == 0xDEBB20E3 && request[0] < REPLY)
            return size - HEADER - CHECKSUM;
    }
}

static void send(unsigned char byte)
{
    add_to_crc(byte);
    if (byte == END || byte == ESCAPE) {
        pidnn_uart_write(ESCAPE);
        byte = byte == END ? ESCAPED_END : ESCAPED_ESCAPE;
    }
    pidnn_uart_write(byte);
}

static void begin_reply(unsigned char kind)
{
    pidnn_uart_write(END);
    crc = 0xFFFFFFFF;
    send(kind);
    send(request[1]);
    send(request[2]);
}

static void end_reply(void)
{
    const uint32_t checksum = ~crc;
    for (int shift = 0; shift < 32; shift += 8)
        send((unsigned char)(checksum >> shift));
    pidnn_uart_write(END);
}

static void copy(void *to, const unsigned char *from, unsigned size)
{
    for (unsigned k = 0; k < size; k++)
        ((unsigned char *)to)[k] = from[k];
}

static int hex_digit(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

/* Each of these starts its reply and returns 0, or returns why it refuses. */

static unsigned char hello(unsigned size)
{
    if (size)
        return WRONG_LENGTH;
    begin_reply(HELLO | REPLY);
    send(VERSION);
    send(ROLE);
    send(CONTROLLER_SENSORS);
    send(CONTROLLER_ACTUATORS);
    send((unsigned char)DISTURBANCES);
    send(sizeof *outputs);
    for (const char *hash = CONTROLLER_HASH; *hash; hash += 2)
        send((unsigned char)(hex_digit(hash[0]) * 16 + hex_digit(hash[1])));
    return 0;
}

static unsigned char step(const unsigned char *payload, unsigned size)
{
    unsigned status;
    if (size != sizeof in.modes + STEP_REALS)
        return WRONG_LENGTH;
    if (!started)
        return DEVICE_FAULT;
    copy(in.modes, payload, sizeof in.modes);
    copy(&in, payload + sizeof in.modes, STEP_REALS);
    status = controller_step(&state, &in, outputs);
    begin_reply(STEP | REPLY);
    send((unsigned char)status);
    for (unsigned k = 0; k < sizeof outputs; k++)
        send(((const unsigned char *)outputs)[k]);
    return 0;
}

static unsigned char command(const unsigned char *payload, unsigned size)
{
    if (size != 1 + sizeof outputs)
        return WRONG_LENGTH;
    if (payload[0] > RESUME)
        return UNKNOWN_KIND;
    if (payload[0] == RESET || (payload[0] == START && !started))
        controller_init(&state, &in, 0);
    else if (!started)
        return DEVICE_FAULT;
    started = 1;
    copy(outputs, payload + 1, sizeof outputs);
    if (payload[0] == START)
        controller_restart(&state, outputs);
    if (payload[0] == TRIP)
        controller_trip(&state);
    if (payload[0] == RESUME)
        controller_resume(&state, &in);
    begin_reply(COMMAND | REPLY);
    return 0;
}

void pidnn_serve(void)
{
    for (;;) {
        const unsigned size = receive();
        unsigned char refusal = UNKNOWN_KIND;
        if (request[0] == HELLO)
            refusal = hello(size);
        if (request[0] == STEP)
            refusal = step(request + HEADER, size);
        if (request[0] == COMMAND)
            refusal = command(request + HEADER, size);
        if (refusal) {
            begin_reply(REFUSAL);
            send(refusal);
        }
        end_reply();
    }
}
