cli_sources = files('compute.c')
