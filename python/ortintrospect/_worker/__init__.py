"""All code that runs beside foreign code. Nothing imports it: a host starts a process in `server.main`."""
