"""Modbus TCP and RTU clients: pymodbus's framers over our own transport, which has deadlines and never retries."""
