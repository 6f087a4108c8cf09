/* An independent Modbus device: N first-order lags, served by libmodbus as unit 1.
 *
 *   libmodbus_plant tcp PORT N     (PORT 0 picks a free one)
 *   libmodbus_plant rtu DEVICE N
 *
 * Input registers from 0 hold the levels, holding registers from 0 the pumps, as float32 ABCD. Each write of the
 * pumps is one step: level += 0.2 (2 pump - level). It prints its port once it is ready.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <modbus/modbus.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static float get(const uint16_t *words)
{
    const uint32_t bits = (uint32_t)words[0] << 16 | words[1];
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void set(uint16_t *words, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    words[0] = (uint16_t)(bits >> 16);
    words[1] = (uint16_t)bits;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const int tcp = !strcmp(argv[1], "tcp"), loops = atoi(argv[3]), on = 1;
    modbus_t *bus = tcp ? modbus_new_tcp("127.0.0.1", atoi(argv[2])) : modbus_new_rtu(argv[2], 115200, 'N', 8, 1);
    modbus_mapping_t *map = modbus_mapping_new(8, 8, 2 * loops + 8, 2 * loops);
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    int server = -1;
    modbus_set_slave(bus, 1);
    if ((tcp ? (server = modbus_tcp_listen(bus, 1)) : modbus_connect(bus)) < 0)
        return 1;
    getsockname(server, (struct sockaddr *)&address, &size);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    while (!tcp || modbus_tcp_accept(bus, &server) >= 0) {
        uint8_t request[MODBUS_TCP_MAX_ADU_LENGTH];
        const uint8_t *pdu = request + modbus_get_header_length(bus);
        int length;
        setsockopt(modbus_get_socket(bus), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        while ((length = modbus_receive(bus, request)) >= 0) {
            if (length == 0)
                continue;
            modbus_reply(bus, request, length, map);
            for (int k = 0; k < loops && pdu[0] == 16 && pdu[1] == 0 && pdu[2] == 0; k++) {
                const float level = get(map->tab_input_registers + 2 * k);
                set(map->tab_input_registers + 2 * k, level + 0.2f * (2 * get(map->tab_registers + 2 * k) - level));
            }
        }
        if (tcp)
            modbus_close(bus);
        else if (errno == ECONNRESET || errno == EIO)
            break;
    }
    return 0;
}
