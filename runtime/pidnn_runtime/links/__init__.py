"""Links: where a controller's signals live on a device, and the protocols that reach them."""
