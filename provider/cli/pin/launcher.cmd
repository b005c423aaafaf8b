@echo off
rem Pulumi runs this as the project's Kubernetes plugin. On first use it fetches the pinned release,
rem checks it and caches it. `pulumi-resource-kubernetes pin` wrote this file, and writes over it.
setlocal EnableExtensions DisableDelayedExpansion

set "pin_version=@VERSION@"
set "pin_from=@FROM@"

set "pin_target=windows-amd64"
if /i "%PROCESSOR_ARCHITECTURE%"=="ARM64" set "pin_target=windows-arm64"
if /i "%PROCESSOR_ARCHITEW6432%"=="ARM64" set "pin_target=windows-arm64"

set "pin_sum="
rem @SUMS@
if not defined pin_sum goto no_archive

set "pin_archive=pulumi-resource-kubernetes-v%pin_version%-%pin_target%.tar.gz"
set "pin_cache=%USERPROFILE%\.pulumi"
if defined PULUMI_HOME set "pin_cache=%PULUMI_HOME%"
set "pin_cache=%pin_cache%\plugins\kubernetes-rust-pinned"
set "pin_plugin=%pin_cache%\%pin_sum%\pulumi-resource-kubernetes.exe"
if exist "%pin_plugin%" goto run

rem Runs that start together draw the same numbers, but only one of them can make the folder.
set "pin_tries=0"
:make_folder
set /a "pin_tries+=1" >nul
if %pin_tries% gtr 100 goto no_cache
set "pin_work=%pin_cache%\.fetch.%RANDOM%"
mkdir "%pin_work%" 2>nul
if errorlevel 1 goto make_folder

rem The variable may hold a password, so messages only name it.
set "pin_shown=%pin_from%"
if "%pin_from:~0,1%"=="." set "pin_from=%~dp0..\%pin_from%"
if defined PULUMI_K8S_PIN_FROM set "pin_from=%PULUMI_K8S_PIN_FROM%"
if defined PULUMI_K8S_PIN_FROM set "pin_shown=PULUMI_K8S_PIN_FROM"

rem Standard output is the plugin's alone: the engine reads a port from it.
rem Windows' own programs are named in full, since Git puts others of the same names on PATH.
if /i "%pin_from:~0,7%"=="http://" goto download
if /i "%pin_from:~0,8%"=="https://" goto download
copy /b "%pin_from:/=\%\%pin_archive%" "%pin_work%\archive" >nul
if errorlevel 1 goto not_fetched
goto verify

:download
set "pin_query="
for /f "delims=?" %%a in ("%pin_from%") do set "pin_url=%%a"
for /f "tokens=1* delims=?" %%a in ("%pin_from%") do set "pin_query=%%b"
if "%pin_url:~-1%"=="/" set "pin_url=%pin_url:~0,-1%"
set "pin_url=%pin_url%/%pin_archive%"
if defined pin_query set "pin_url=%pin_url%?%pin_query%"
rem In a file, since a program's arguments are no place for a password.
>"%pin_work%\url" echo url = "%pin_url%"
"%SystemRoot%\System32\curl.exe" --config "%pin_work%\url" --globoff --fail --silent --show-error --location --netrc-optional --retry 2 --connect-timeout 30 --speed-time 30 --output "%pin_work%\archive" >&2
if errorlevel 1 goto not_fetched

:verify
"%SystemRoot%\System32\certutil.exe" -hashfile "%pin_work%\archive" SHA256 >"%pin_work%\sum"
set "pin_matches="
for /f "usebackq delims=" %%s in ("%pin_work%\sum") do if /i "%%s"=="%pin_sum%" set "pin_matches=true"
if not defined pin_matches goto wrong_sum

rem The folder appears in one step. Of several runs at once, the first wins, and the others use its folder.
mkdir "%pin_work%\%pin_sum%"
"%SystemRoot%\System32\tar.exe" -xzf "%pin_work%\archive" -C "%pin_work%\%pin_sum%" >&2
if errorlevel 1 goto not_unpacked
if not exist "%pin_work%\%pin_sum%\pulumi-resource-kubernetes.exe" goto not_unpacked
if exist "%pin_cache%\%pin_sum%" if not exist "%pin_plugin%" rmdir /s /q "%pin_cache%\%pin_sum%"
if not exist "%pin_plugin%" move "%pin_work%\%pin_sum%" "%pin_cache%" <nul >nul 2>nul
rmdir /s /q "%pin_work%"
if exist "%pin_plugin%" goto run

:no_cache
>&2 echo error: the pinned Kubernetes plugin can't be stored in "%pin_cache%". Set PULUMI_HOME to a folder that can be written to.
exit /b 1

:no_archive
>&2 echo error: the pinned Kubernetes plugin has no archive for %pin_target%. Add one to the release, and pin it again.
exit /b 1

:not_fetched
>&2 echo error: the pinned Kubernetes plugin can't be fetched: no %pin_archive% came from "%pin_shown%". Check that this machine can reach it, or set PULUMI_K8S_PIN_FROM to a URL or folder that has that file.
goto failed

:wrong_sum
>&2 echo error: the pinned Kubernetes plugin was not run: %pin_archive% from "%pin_shown%" does not have the checksum %pin_sum%, which the project pins. If the release was replaced on purpose, pin it again.
goto failed

:not_unpacked
>&2 echo error: the pinned Kubernetes plugin is not in %pin_archive%, or can't be unpacked in "%pin_cache%".

:failed
rmdir /s /q "%pin_work%"
exit /b 1

rem Pulumi ends a plugin with Ctrl+Break. cmd.exe would then ask whether to end this file too, and
rem Pulumi would wait 5 seconds for it. A `call` on the plugin's line clears that question.
:run
set "PULUMI_K8S_PREFER_BUNDLED=true"
"%pin_plugin%" %* & call set "pin_code=%%ERRORLEVEL%%"
exit /b %pin_code%
