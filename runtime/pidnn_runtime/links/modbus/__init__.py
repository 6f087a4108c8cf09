"""Modbus TCP and RTU clients: pymodbus's framers and requests over our own transport."""
