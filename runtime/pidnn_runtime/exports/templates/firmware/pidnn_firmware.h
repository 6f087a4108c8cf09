/* A controller that answers pidnn's serial protocol. It computes, and drives no pin. */
#ifndef PIDNN_FIRMWARE_H
#define PIDNN_FIRMWARE_H

#ifdef __cplusplus
extern "C" {
#endif

/* The board supplies these two. Each waits until it is done. */
unsigned char pidnn_uart_read(void);
void pidnn_uart_write(unsigned char byte);

/* Call this once the UART and the FPU are on. It answers requests, and never returns. */
void pidnn_serve(void);

#ifdef __cplusplus
}
#endif
#endif
