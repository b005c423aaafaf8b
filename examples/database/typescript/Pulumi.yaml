name: database
description: A database whose disk grows, a migration that runs once, and an app that waits for it
runtime: nodejs
