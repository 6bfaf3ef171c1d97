"""Tables as people save them: any separator, encoding, compression or orientation."""
