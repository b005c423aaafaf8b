name: typed-options
description: A web app with typed options, on the generated SDK
runtime: nodejs
