#!/bin/sh
# Loads the key into an agent, which still holds it when "loaded" is printed.
eval "$(ssh-agent)" >/dev/null
ssh-add -q /key && echo loaded
ssh-agent -k >/dev/null
