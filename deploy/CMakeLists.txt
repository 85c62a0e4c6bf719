include(GNUInstallDirs)

# A service names the daemon by its whole path, and `cmake --install --prefix` can still change that.
foreach(manager system user)
  set(service ${CMAKE_CURRENT_BINARY_DIR}/${manager}/cubekd.service)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${manager}) # now, or `sudo cmake --install` would own it
  install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    get_filename_component(daemon_path \"${CMAKE_INSTALL_BINDIR}/cubekd\" ABSOLUTE BASE_DIR \"\${prefix}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/${manager}/cubekd.service.in\" \"${service}\" @ONLY)")
  install(FILES ${service} systemd/${manager}/cubekd.socket DESTINATION lib/systemd/${manager})
endforeach()
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME cubekd.conf)
install(FILES cubekd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)

# The manual, with all that it links to, each in the place that it has in the repository.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}
  USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
foreach(file README.md clients/c/cubek.h clients/local/cubek_local.h
    clients/description.schema.json clients/node/index.d.ts
    deploy/Containerfile deploy/daemonset.yaml deploy/qualify)
  get_filename_component(folder ${file} DIRECTORY)
  install(FILES ${PROJECT_SOURCE_DIR}/${file} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The cubekd project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "daemon that compiles and runs GPU kernels")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Programs in any language send a kernel's JSON description over a Unix socket.
cubekd generates code for it, caches the binary, and runs it on an NVIDIA or
AMD GPU, or on the CPU. The package also has cubek-client and libcubek.")
# Staged through DESTDIR, so that the services name /usr and not the staging folder.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# The daemon runs cc for CPU kernels and c++ for the simulator's. GPU libraries are opened if they are there.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "gcc, libc6-dev, init-system-helpers (>= 1.52), systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS g++)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
