"""A simulated plant as a Modbus, serial or TCLab device."""
