# The public headers, in include/callsign, are the types that all of the driver's parts share.
add_library(callsign_driver_types INTERFACE)
target_include_directories(callsign_driver_types INTERFACE include)

callsign_add_part(schedule IN schedule ON registry driver_types)
callsign_add_part(client IN client ON schedule USES Threads::Threads)
callsign_add_part(launch IN launch ON client USES ZLIB::ZLIB ${CMAKE_DL_LIBS})
callsign_add_part(search IN search ON runtime driver_types USES Boost::boost Eigen3::Eigen)
callsign_add_part(study IN study ON registry search USES PkgConfig::sqlite ZLIB::ZLIB)
callsign_add_part(sweep IN sweep ON study client USES yaml-cpp::yaml-cpp)
callsign_add_part(api IN api ON launch sweep)
