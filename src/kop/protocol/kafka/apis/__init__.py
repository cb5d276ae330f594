"""One module for each API. `kop.protocol.kafka.table` lists them."""
