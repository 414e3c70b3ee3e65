# Each alias has an address, or a map with `address` and any notes of your own.
wallets:
  example: "0x00000000000000000000000000000000000000a1"
