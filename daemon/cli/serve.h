/* What `main` needs of `serve` besides the command itself. */
#pragma once

/* Keeps SIGTERM, SIGINT and SIGHUP waiting until command_serve can act on them. */
void serve_hold_signals(void);
