"""Teaching words in any language from a few takes, on the pretrained encoder."""
